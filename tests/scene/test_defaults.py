import pytest

from sceneforge.errors import SceneforgeError
from sceneforge.scene.defaults import compose

CUBE = "large red metal cube"


def test_an_object_stands_on_the_ground_unless_its_height_is_given():
    low, high = compose([(CUBE, (1, 2)), (CUBE, [1, 2, 3], 0.5)]).objects
    assert (low.position, low.yaw_rad, high.position, high.yaw_rad) == ((1, 2, 0.7), 0, (1, 2, 3), 0.5)


@pytest.mark.parametrize("entry", [(CUBE, 1, 2), CUBE, (CUBE,), (CUBE, (1,)), (CUBE, (1, "a")), ((1, 2), CUBE), 3])
def test_an_entry_of_another_form_is_named(entry):
    with pytest.raises(SceneforgeError, match=r"give an object as \(label"):
        compose([entry])
