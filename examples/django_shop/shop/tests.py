from django.test import TestCase

from orchestrator.testing import Sandbox
from shop.models import Order


class OrderTests(TestCase):
    def setUp(self):
        self.sandbox = self.enterContext(Sandbox())
        self.client.put("/orders/A")

    def test_a_paid_order_is_shipped(self):
        assert Order.objects.get().state == "reserved"
        self.client.post("/orders/A/payment")
        assert Order.objects.get().state == "shipped"

    def test_a_return_that_nobody_inspects_lapses(self):
        self.client.post("/orders/A/payment")
        self.client.post("/orders/A/return")
        self.sandbox.advance("P30D")
        assert (self.sandbox.instance("return-A").state, Order.objects.get().state) == ("completed", "shipped")
