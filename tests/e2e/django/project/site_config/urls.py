from django.contrib import admin
from django.db import transaction
from django.http import HttpResponse
from django.urls import path
from library.models import Loan

from orchestrator.django import async_client, client


def lend(request, title):
    client.start("loan", {"title": title}, instance_id=title)
    Loan.objects.create(title=title)  # After the request, whose first job needs this row.
    if "fail" in request.GET:
        raise RuntimeError("The view failed.")
    return HttpResponse()


@transaction.non_atomic_requests
async def give_back(request, title):
    await async_client.send("returned", key=title)
    return HttpResponse(",".join([each.state async for each in async_client.instances()]))


urlpatterns = [path("admin/", admin.site.urls), path("lend/<title>", lend), path("return/<title>", give_back)]
