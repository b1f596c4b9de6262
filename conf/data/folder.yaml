defaults: [base]
name: folder
