name: student_t
df: 4.0
loc: 0.0
scale: 1.0
