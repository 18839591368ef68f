name: cosface
scale: ${oc.select:loss_scale,30.0}
margin: 0.2
