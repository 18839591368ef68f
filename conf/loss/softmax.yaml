name: softmax
centre: 0.0
scale: ${oc.select:loss_scale,1.0} # Unused, but part of the keys of stored stages.
