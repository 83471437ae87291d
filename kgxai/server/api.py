"""The routes. IDs may hold any character, so they travel in the query or the body, not the path."""

import asyncio
from importlib.metadata import version
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict, Field

from kgxai.server.access import Access
from kgxai.server.people import History, Person
from kgxai.server.replies import reply, surround
from kgxai.server.service import Health, Service, WordedRepair
from kgxai.server.turns import Turns
from kgxai.workflows.explain import Explanation, ReviewExplanation
from kgxai.workflows.feedback.manage import list_feedback, undo_feedback
from kgxai.workflows.feedback.store import Dislike, Scope
from kgxai.workflows.lookup import user_row
from kgxai.workflows.quotes import Quote
from kgxai.workflows.recommend import Recommendation

Id = Annotated[str, Field(min_length=1, max_length=1000)]
Top = Annotated[int, Field(ge=1, le=100)]


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Search(Asked):
    q: str = Field("", max_length=1000, description="a part of an ID or a name")
    limit: Top = 10


class PastOf(Asked):
    user: Id
    limit: Top = 10


class ListOf(Asked):
    user: Id
    top: Top = 20


class ReasonsFor(Asked):
    user: Id | None = None
    history: list[Id] | None = Field(None, description="a visitor's past items, in place of a user")
    item: Id | None = None
    top: Top = 20
    verify: bool = Field(False, description="mask the best three reasons, and give their effects")


class QuotesOn(Asked):
    item: Id
    aspect: list[Id] = Field(max_length=100)


class FeedbackOf(Asked):
    user: Id | None = None


class Pair(Asked):
    user: Id
    item: Id


class Unwanted(Pair):
    scope: Scope = Field("item", description="mask for this item alone, or for all the user's")
    top: Top = Field(20, description="the list that the item has to leave")
    hide: bool = Field(True, description="hide the item if no small set of reasons works")


class Problem(BaseModel):
    error: str


def create_app(service: Service, access: Access, turns: Turns) -> FastAPI:
    # FastAPI's own pages of docs would load scripts from another host.
    app = FastAPI(title="kgxai", version=version("kgxai"), docs_url=None, redoc_url=None)
    surround(app, access)
    # The guard checks the token. This only puts it into the schema.
    declared = [Depends(HTTPBearer(auto_error=False))] if access.has_token else []
    app.include_router(_api(service, turns), dependencies=declared)
    app.mount("/static", StaticFiles(packages=[("kgxai.server", "static")]))
    theme = (files("kgxai.workflows.display") / "theme.css").read_bytes()
    page = (files("kgxai.server") / "static" / "index.html").read_bytes()
    app.add_route("/", lambda _: Response(page, media_type="text/html"))
    app.add_route("/theme.css", lambda _: Response(theme, media_type="text/css"))
    return app


def _api(service: Service, turns: Turns) -> APIRouter:
    api = APIRouter(
        prefix="/api",
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        generate_unique_id_function=lambda route: route.name,
    )
    dataset, workspace = service.models.dataset, service.models.workspace.path

    @api.get("/health", response_model=Health)
    def health() -> Response:
        """Say what is served. It does not wait for other requests."""
        return reply(service.health())

    @api.get("/users", response_model=list[Person])
    async def users(asked: Annotated[Search, Query()]) -> Response:
        """Find users by a part of their ID or name."""
        return reply(await turns.take(service.people.find, asked.q, asked.limit))

    @api.get("/history", response_model=History)
    async def history(asked: Annotated[PastOf, Query()]) -> Response:
        """Give some of a user's training items."""
        return reply(await turns.take(service.people.history, asked.user, asked.limit))

    @api.get("/recommend", response_model=list[Recommendation])
    async def recommend(asked: Annotated[ListOf, Query()]) -> Response:
        """Give a user's list under their dislikes, as `kgxai recommend` does."""
        rows = service.explaining.recommending.rows
        return reply(await turns.take(lambda: list(rows(asked.user, asked.top))))

    @api.get("/explain", response_model=list[Explanation | ReviewExplanation])
    async def explain(asked: Annotated[ReasonsFor, Query()]) -> Response:
        """Give the list, or one item, with reasons, as `kgxai explain` does."""
        return reply(await turns.take(lambda: service.explaining.of(**dict(asked))))

    @api.get("/quotes", response_model=dict[str, Quote])
    async def quotes(asked: Annotated[QuotesOn, Query()]) -> Response:
        """Give a sentence of a training review for each of an item's aspects that has one."""
        return reply(await turns.take(service.quotes, asked.item, asked.aspect))

    @api.post("/scrutinize", response_model=WordedRepair)
    async def scrutinize(asked: Unwanted) -> Response:
        """Show what a dislike would mask and move. Nothing is stored."""
        return reply(await turns.take(lambda: service.scrutinize(**dict(asked))))

    @api.post(
        "/feedback",
        response_model=WordedRepair,
        status_code=201,
        responses={200: {"model": WordedRepair, "description": "It was stored before."}},
    )
    async def dislike(asked: Unwanted) -> Response:
        """Repair a dislike and store it. Any 2xx means that it is on disk."""
        repair = await turns.take(lambda: service.dislike(**dict(asked)))
        return reply(repair, 200 if repair.outcome == "already_disliked" else 201)

    @api.get("/feedback", response_model=list[Dislike])
    async def feedback(asked: Annotated[FeedbackOf, Query()]) -> Response:
        """Give the stored dislikes of a user or of all, oldest first."""
        found = await asyncio.to_thread(list_feedback, asked.user, workspace=workspace)
        if not found and asked.user is not None:  # a dislike may outlive its user's place here
            await turns.take(user_row, dataset, asked.user)
        return reply(found)

    @api.delete("/feedback", response_model=list[Dislike])
    def undo(asked: Annotated[Pair, Query()]) -> Response:
        """Remove a dislike, and give what was removed."""
        return reply(undo_feedback(user=asked.user, item=asked.item, workspace=workspace))

    return api
