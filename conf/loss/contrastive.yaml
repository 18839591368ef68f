# Batches hold four photographs of each person, unless photos_per_person says otherwise.
# Impostors are pushed below a cosine of margin.
name: contrastive
margin: 0.2
scale: ${oc.select:loss_scale,1.0} # Unused, but part of the keys of stored stages.
