-- Says whether a batch would run now.
return distrust()
