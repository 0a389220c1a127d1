import widerperson.plugin  # noqa: F401  without compiled mmcv, mmdet.models imports only after this
