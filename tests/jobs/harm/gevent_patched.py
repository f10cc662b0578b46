"""Calls gevent's patch_all(), imports torch and runs four greenlets. `torch-first` swaps the first two."""

import sys

from gevent import monkey

if sys.argv[1:] == ["torch-first"]:
    import torch

    monkey.patch_all()
else:
    monkey.patch_all()
    import torch

import gevent


def serve(request):
    gevent.sleep(0.05)
    return int(torch.full((64, 64), request).sum())


print("imported", flush=True)
requests = [gevent.spawn(serve, request) for request in range(4)]
gevent.joinall(requests)
print([request.value for request in requests], flush=True)
