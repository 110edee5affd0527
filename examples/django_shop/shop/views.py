"""With ATOMIC_REQUESTS, each view's rows and its requests to the orchestrator commit or roll back together."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from orchestrator.canvas import wait_for
from orchestrator.django import client
from shop.models import Order
from shop.tasks import reserve, ship


@csrf_exempt
@require_http_methods(["GET", "PUT"])
def order(request: HttpRequest, number: str) -> HttpResponse:
    if request.method == "PUT" and Order.objects.get_or_create(number=number)[1]:
        flow = reserve.s(number) | wait_for("paid", key=number, timeout="P3D") | ship.s()
        client.run(flow, name="order", business_key=number)  # In place of flow.delay().
    return JsonResponse({"state": get_object_or_404(Order, number=number).state})


@csrf_exempt
@require_POST
def pay(request: HttpRequest, number: str) -> HttpResponse:
    get_object_or_404(Order, number=number)
    client.send("paid", key=number, message_id=f"payment-{number}")
    return HttpResponse(status=202)


@csrf_exempt
@require_POST
def ask_to_return(request: HttpRequest, number: str) -> HttpResponse:
    get_object_or_404(Order, number=number, state="shipped")
    client.start("return", {"number": number}, business_key=number, instance_id=f"return-{number}")
    return HttpResponse(status=202)
