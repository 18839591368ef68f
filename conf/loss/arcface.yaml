name: arcface
scale: 30.0
margin: 0.3
