# From the pretrained backbone, train on the new set with a new classifier.
name: finetune
