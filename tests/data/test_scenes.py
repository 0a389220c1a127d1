import numpy as np

from widerperson import read_annotations
from widerperson.data.images import check_images
from widerperson.data.scenes.street import draw_scene
from widerperson.evaluation.overlap import iou


def test_scenes_are_crowds_with_all_five_classes(scenes):
    truth = read_annotations(scenes, "train")
    assert set(truth.class_ids) == {1, 2, 3, 4, 5}
    assert set(check_images(truth)) == {(512, 384)}
    for rows in truth.rows_by_image():
        people = truth.boxes_xyxy[rows[truth.class_ids[rows] <= 3]]
        heights = people[:, 3] - people[:, 1]
        assert len(people) >= 15
        assert heights.max() > 2 * heights.min()
        assert np.triu(iou(people, people), 1).max() > 0.1


def test_a_seed_gives_one_scene():
    first, again, other = (draw_scene(np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first.picture == again.picture != other.picture
