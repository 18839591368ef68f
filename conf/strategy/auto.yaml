# Not a class: fgf/study/search.py searches for the strategies that gain most within `budget`.
auto: {}
