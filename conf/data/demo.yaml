defaults: [base]
name: demo
