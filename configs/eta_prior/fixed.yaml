name: fixed
value: 1.0
