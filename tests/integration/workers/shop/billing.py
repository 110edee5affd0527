from celery import shared_task


@shared_task
def invoice(total):
    return {"invoice": f"{total} due"}
