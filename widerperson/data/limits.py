"""The sizes past which input is refused. Each is far above real use."""

MAX_PIXELS = 150_000_000
MAX_ANNOTATIONS_PER_IMAGE = 10_000  # WiderPerson's fullest image has 660
MAX_DETECTIONS_PER_IMAGE = 100_000
MAX_DETECTIONS = 25_000_000  # in all; about what MAX_JSON_LIST_BYTES holds
MAX_COORDINATE_PX = 1e7
MAX_SCORE = 1e30  # differences of scores must fit float32
MAX_TEXT_BYTES = 32 * 2**20  # one image's boxes, or a list of ids
MAX_VIDEO_TEXT_BYTES = 512 * 2**20  # one video's detections
MAX_MATLAB_BYTES = 64 * 2**20
MAX_JSON_BYTES = 512 * 2**20  # annotations, and whatever else is parsed whole
MAX_JSON_LIST_BYTES = 2 * 2**30  # results, which are parsed one at a time
MAX_ARCHIVE_BYTES = 2 * 2**30  # unpacked
MAX_ARCHIVE_FILES = 500_000
