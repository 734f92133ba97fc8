import pytest

from hpo.web.authentication import AccessPolicy

LOCAL, SHARED = AccessPolicy("127.0.0.1"), AccessPolicy("0.0.0.0", "sésame; 1", ("proxy.example",))


def get_status(policy, method="GET", query="", **headers):
    response = policy.check_request(method, "/", query, {"host": "localhost:80"} | headers)
    return response.status if response else 200


@pytest.mark.parametrize(
    ("host", "local", "shared"),
    [
        ("localhost:8080", 200, 401),
        ("[::1]:8080", 200, 401),
        ("192.0.2.1:8080", 403, 401),
        ("Proxy.example", 403, 401),
        ("other.example:8080", 403, 403),
        ("127.0.0.1.other.example", 403, 403),
        ("[", 403, 403),
        ("", 403, 403),
    ],
)
def test_only_allowed_hosts_are_accepted(host, local, shared):
    assert (get_status(LOCAL, host=host), get_status(SHARED, host=host)) == (local, shared)


def test_cross_origin_writes_are_rejected():
    assert get_status(LOCAL, "POST", origin="http://localhost:80") == 200
    assert get_status(LOCAL, "POST", origin="http://localhost:81") == 403
    assert get_status(LOCAL, "POST", origin="null") == 403
    assert get_status(SHARED, "POST", origin="https://proxy.example") == 401


def test_the_token_comes_as_a_bearer_or_a_cookie():
    assert get_status(SHARED, authorization="Bearer sésame; 1") == 200
    assert get_status(SHARED, authorization="Bearer wrong") == 401
    assert get_status(SHARED, query="token=wrong") == 401
    query = SHARED.format_url(80, with_token=True).partition("?")[2] + "&page=2"
    headers = dict(
        SHARED.check_request("GET", "//other.example", query, {"host": "localhost:80"}).headers
    )
    assert headers["Location"] == "/other.example?page=2"
    cookie = headers["Set-Cookie"].partition(";")[0]
    assert get_status(SHARED, cookie=f"a=b; {cookie}") == 200
    assert get_status(SHARED, cookie=cookie + "x") == 401
