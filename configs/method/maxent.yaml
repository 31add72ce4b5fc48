name: maxent
errors: null  # hessian, bhhh or cluster; by default cluster with several subjects, and else hessian
penalised: false  # in a sweep, whether feature weights get the penalty that tabular rewards do
