from django.contrib import admin
from django.urls import path
from shop import views

urlpatterns = [
    path("admin/", admin.site.urls),
    path("orders/<slug:number>", views.order),
    path("orders/<slug:number>/payment", views.pay),
    path("orders/<slug:number>/return", views.ask_to_return),
]
