_base_ = "col4_enhancing.py"

model = dict(roi_head=dict(bbox_roi_extractor=dict(se_reduction=None)))
