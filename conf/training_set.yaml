# The options of a training set, for data.old, data.new and data.general.
root: null
labels: null # cluster, or a table of paths and people.
names: null
clean_list: null
boxes: true
aligned: false
subfolders: false
people: null
images_per_person: null
include: null
exclude: null
without_benchmark: false
