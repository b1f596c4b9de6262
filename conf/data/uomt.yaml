defaults: [base]
name: uomt
url: https://drive.usercontent.google.com/download?id=1iZUVU1moc1nzvTsXOe1k5vdL-vI6dm81&export=download&confirm=t
homepage: https://github.com/yiwangtz/UOMT
