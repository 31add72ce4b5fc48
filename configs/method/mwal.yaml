name: mwal
rounds: 500
