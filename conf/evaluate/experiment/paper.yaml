# @package _global_
# The paper's four models and its ensemble on DFW. docs/paper.md shows what goes where.
defaults:
  - /overlap: [msceleb, vggface2, vggface]
  - override /benchmark: dfw
  - _self_

benchmark:
  root: ${fgf_data:}/dfw
models:
  - {name: vgg_face, path: "${fgf_data:}/weights/vgg_face_dag.pth"}
  - {name: resnet50, path: "${first_of:${fgf_data:}/weights,resnet50_scratch_dag.pth,resnet50_scratch_weight.pkl}"}
  - {name: resnet50_ft, path: "${first_of:${fgf_data:}/weights,resnet50_ft_dag.pth,resnet50_ft_weight.pkl}"}
  - {name: senet50, path: "${first_of:${fgf_data:}/weights,senet50_256.pth,senet50_ft_dag.pth,senet50_ft_weight.pkl}"}
ensembles: [[senet50, resnet50_ft]]
after: resnet50_ft
control: resnet50
overlap:
  msceleb:
    dataset: ${if_exists:${fgf_data:}/msceleb}
    names: ${if_exists:${fgf_data:}/msceleb/Top1M_MidList.Name.tsv}
