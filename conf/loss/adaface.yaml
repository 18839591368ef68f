name: adaface
_target_: fgf.models.losses.adaface.AdaFace
scale: ${oc.select:loss_scale,64.0}
margin: 0.4
concentration: 0.333
momentum: 0.01
