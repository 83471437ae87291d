"""SAM, the soft aspect match: the walk may use any aspect, mentioned or not.

Every user and item is then linked to every aspect, and on such a complete graph passing messages
is a matrix product. The mentions add to the logits of their own edges.
"""

from torch import Tensor
from torch.nn.functional import embedding

from kgxai.graphs.messages import Links
from kgxai.students.aspect_walk import AspectWalk


class SAM(AspectWalk):
    name = "sam"

    def first_hop(self, users: Tensor) -> Tensor:
        return self._logits(embedding(users, self.users), self.attention.take(users)).softmax(1)

    def second_hop(self) -> Tensor:
        return self._logits(self.items, self.quality).softmax(0)

    def walk(self, users: Tensor) -> Tensor:
        return self.first_hop(users) @ self.second_hop().T

    def _logits(self, vectors: Tensor, mentions: Links) -> Tensor:
        return vectors @ self.aspects.T + mentions.dense(self.settings.anchor * mentions.values)
