# @package _global_
# After AEFRL: every model embeds each face and its mirror image, and the embeddings are concatenated.
flip: true
ensembles: all
