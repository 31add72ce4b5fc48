name: maxent
