name: fixed_centers
_target_: fgf.models.losses.fixed_centers.FixedCenterLoss
scale: 16.0
margin: 0.6
