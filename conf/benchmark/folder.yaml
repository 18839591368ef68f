# A folder for each person; every pair of images counts.
kind: folder
root: null
aligned: false
