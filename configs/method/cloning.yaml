name: cloning
