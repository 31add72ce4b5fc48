name: maxent
errors: null  # hessian, bhhh or cluster; by default cluster with several subjects, and else hessian
