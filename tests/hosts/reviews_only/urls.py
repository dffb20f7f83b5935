from django.urls import include, path

urlpatterns = [path("review/", include("reviewlocks.urls"))]
