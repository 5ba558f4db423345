import pytest

import lazyarr as la


@pytest.fixture(params=[0, 16384], ids=["compiled", "small"])
def at_each_eager_size(request):
    with la.config(eager_size=request.param):
        yield
