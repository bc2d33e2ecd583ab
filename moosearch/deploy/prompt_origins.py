"""Where the start of each prompt of a load test comes from, so that a server can reuse what was priced."""

import math
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Indices
from moosearch.design.traffic import Traffic

#: In place of an earlier request: one endless text, which starts with the shared prefix.
COMMON_TEXT = -1


class Origins(NamedTuple):
    """Both arrays have an entry for each request."""

    #: The earlier request with whose prompt it starts, or `COMMON_TEXT`.
    earlier_request: Indices
    #: How many tokens it takes from there. Its last token is always new.
    tokens: Indices

    @classmethod
    def of(cls, traffic: Traffic, count: int) -> "Origins":
        """For the requests of ``traffic.first(count)``.

        A ``cached_share`` does not say which request sent the tokens before, so they are of the common text.
        """
        requests = traffic.sample(count)
        repeats = traffic.repeats_in(requests)
        earlier = np.full(len(requests), COMMON_TEXT)
        tokens = np.full(len(requests), float(traffic.shared_prefix_tokens))
        if repeats is not None:
            found = repeats.found_tokens(math.inf, len(requests))
            if traffic.cached_share is None:
                earlier = np.where(found > tokens, repeats.continued_requests(len(requests)), COMMON_TEXT)
                # The context may have cut the earlier prompt.
                kept = np.minimum(found, requests.prompt_tokens[earlier])
                tokens = np.where(earlier == COMMON_TEXT, tokens, kept)
            else:
                tokens += found
        tokens = np.minimum(tokens, requests.prompt_tokens - 1)
        return cls(earlier[:count], tokens[:count].astype(np.intp))

    @property
    def common_text_tokens(self) -> int:
        """The most that any prompt takes of the common text."""
        return int(self.tokens[self.earlier_request == COMMON_TEXT].max(initial=0))
