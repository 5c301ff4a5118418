import copy
import pickle

import tinygrad_np as tg


def test_a_copied_generator_goes_on_with_the_same_stream():
    generator = tg.Generator().manual_seed(1)
    twins = [generator, copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    first, *others = ([tg.rand(size, generator=each).tolist() for size in (3, 2000, 3)] for each in twins)
    assert others == [first, first]
