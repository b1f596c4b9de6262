# Write a copy of a dataset as COCO, YOLO or CVAT masks.
#
#   uomtnet convert data.root=my_reef format=yolo output_dir=my_reef_yolo
defaults:
  - _self_
  - data: folder

format: coco      # or yolo, cvat
output_dir: null  # must be new or empty; default: out/<data>-<format>
