import pytest

from tests.core.helpers import Kind


@pytest.fixture(params=["state", "conversation", "thinking"])
def kind(request):
    return Kind(request.param)
