"""HAM, the hard aspect match: the walk may use only aspects that the reviews really mention.

An item that shares no aspect with the user scores 0 and has no reason.
"""

from torch import Tensor
from torch.nn.functional import embedding

from kgxai.students.aspect_walk import AspectWalk


class HAM(AspectWalk):
    name = "ham"

    def first_hop(self, users: Tensor) -> Tensor:
        links = self.attention.take(users)
        logits = links.dot(embedding(users, self.users), self.aspects)
        return links.dense(links.softmax(logits + self.settings.anchor * links.values, at="head"))

    def second_hop(self) -> Tensor:
        return self.quality.dense(self._edge_weights())

    def walk(self, users: Tensor) -> Tensor:
        return self.quality.send(self.first_hop(users).T, self._edge_weights(), to="head").T

    def _edge_weights(self) -> Tensor:
        links = self.quality
        logits = links.dot(self.items, self.aspects) + self.settings.anchor * links.values
        return links.softmax(logits, at="tail")
