"""A Ray job on loopback. One of its two actors leaks. The driver imports torch only if it is told to."""

import sys
import time

import ray

if "torch" in sys.argv:
    import torch  # noqa: F401


@ray.remote
class Learner:
    def learn(self, leaks):
        import torch

        model, self.outputs = torch.nn.Linear(512, 512), []
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(30):
            output = model(torch.ones(2048, 512))
            output.sum().backward()
            optimizer.step()
            if leaks:
                self.outputs.append(output.detach())


ray.init(
    address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1"
)
learners = [Learner.remote() for _ in range(3)]
ray.get([learner.learn.remote(index == 0) for index, learner in enumerate(learners)])
ray.kill(learners.pop())
learners.pop()  # which ends it too, as nothing refers to it
time.sleep(2)
if "shutdown" in sys.argv:
    ray.shutdown()
