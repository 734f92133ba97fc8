"""Signing in and out."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from hpo.web.authentication import AccessPolicy, HttpResponse
from hpo.web.service.guard import SIGN_IN_PATH
from hpo.web.service.pages.rendering import render_page

router = APIRouter()


@router.get(SIGN_IN_PATH)
async def show_sign_in() -> Response:
    return render_page("sign_in")


@router.post(SIGN_IN_PATH)
async def sign_in(
    request: Request,
    token: Annotated[str, Form()] = "",
    target: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    policy: AccessPolicy = request.app.state.policy
    if not policy.is_token(token.strip()):
        return render_page("sign_in", HTTPStatus.FORBIDDEN, error="The token is not correct.")
    return _convert_response(policy.sign_in(request.headers["host"], target))


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    return _convert_response(request.app.state.policy.sign_out(request.headers["host"]))


def _convert_response(response: HttpResponse) -> Response:
    return Response(None, response.status, dict(response.headers))
