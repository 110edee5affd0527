"""A project's own tests, for Django's runner and for pytest-django."""

import os
from contextlib import suppress
from io import StringIO

from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission, User
from django.core.management import CommandError, call_command
from django.db import connection, connections, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase
from django.utils.translation import gettext_lazy
from library.models import Loan
from site_config import early_client
from site_config.celery import app

from orchestrator import AsyncClient, Client, InvalidInput, Unavailable
from orchestrator.builder import Process
from orchestrator.canvas import wait_for
from orchestrator.django import client
from orchestrator.testing import Sandbox

REAL_URL = os.environ["REAL_URL"]
named_client = Client(REAL_URL)
with suppress(Unavailable, RuntimeError):
    named_client.send("sent on import, before there is a test database")


def state_of(title):
    return Loan.objects.get(title=title).state


class WithSandbox:
    def setUp(self):
        self.sandbox = self.enterContext(Sandbox())

    def test_a_view_starts_a_process_whose_discovered_tasks_use_the_orm(self):
        self.client.get("/lend/Emma")
        assert state_of("Emma") == "lent"
        self.sandbox.advance("P14D")
        assert state_of("Emma") == "overdue"
        [instance] = client.instances()  # So no other test has left one.
        assert (instance.state, instance.variables["note"]) == ("completed", "Yes")

    def test_a_view_that_fails_starts_nothing(self):
        with suppress(RuntimeError), self.assertLogs("django.request"):
            self.client.get("/lend/Emma?fail")
        assert (list(self.sandbox.instances()), Loan.objects.count()) == ([], 0)

    def test_nothing_runs_before_the_outermost_block_has_ended(self):
        with transaction.atomic():
            with transaction.atomic():
                client.start("loan", {"title": "Emma"})
            Loan.objects.create(title="Emma")
            self.sandbox.advance("PT1S")
            assert state_of("Emma") == "new"
        assert state_of("Emma") == "lent"

    def test_a_job_with_a_database_error_fails_alone(self):
        with self.assertLogs("orchestrator"):
            started = [client.start("clash", {"plain": plain}) for plain in (False, True)]
        assert [each.instance_id for each in client.incidents()] == started

    def test_a_deployment_that_was_rolled_back_is_forgotten(self):
        for name in ("first", "second"):
            process = Process("changing")
            process.user_task(name)
            with transaction.atomic():
                client.deploy(process.to_bpmn())
                client.start("changing", instance_id="same")
                transaction.set_rollback(name == "first")
        assert [each.name for each in client.waiters()] == ["second"]

    def test_a_canvas_takes_lazy_strings_and_rolls_back_with_its_model(self):
        Loan.objects.create(title="Yes")
        flow = wait_for("go", key=gettext_lazy("Yes")) | app.signature(
            "mark", (gettext_lazy("Yes"), "lent"), immutable=True
        )
        for keep in (False, True):
            with transaction.atomic():
                started = client.run(flow)
                transaction.set_rollback(not keep)
        client.send("go", key="Yes")
        assert (client.result(started, 0), state_of("Yes")) == ({"note": "Yes"}, "lent")

    async def test_an_async_view_and_client_see_the_tests_rows(self):
        await self.async_client.get("/lend/Emma")
        assert (await self.async_client.get("/return/Emma")).content == b"completed"
        assert (await AsyncClient().instance("Emma")).state == "completed"


class InOneTransaction(WithSandbox, TestCase):
    pass


class WithCommits(WithSandbox, TransactionTestCase):
    pass


class WithoutSandbox(TestCase):
    databases = frozenset({"default", "other"})

    def test_every_client_is_on_the_test_database(self):
        for number, each in enumerate((client, early_client, named_client, Client(), Client(app=app))):
            each.send("ping", message_id=number)
        app.tasks["orchestrator.deliver_message"]("ping", message_id="5")
        assert [each.id for each in client.messages()] == list("012345")

    def test_a_sandbox_refuses_the_real_database_and_can_be_private(self):
        self.assertRaisesMessage(InvalidInput, "real database", Sandbox, database_url=REAL_URL)
        with Sandbox(database_url="sqlite://") as private:
            private.send("ping")
            assert (len(list(private.messages())), list(client.messages())) == (1, [])

    def test_lazy_strings_are_text(self):
        yes = gettext_lazy("Yes")
        message = client.message(client.send(yes, {yes: [yes]}, key=yes))
        assert (message.name, message.key, message.payload) == ("Yes", "Yes", {"Yes": ["Yes"]})

    def test_only_a_connection_to_our_alias_is_taken(self):
        sent = client.send("ping", connection=connection)
        with self.assertRaisesMessage(InvalidInput, "not to the orchestrator's database"):
            client.send("ping", connection=connections["other"])
        assert [each.id for each in client.messages()] == [sent]

    def test_call_command_deploys_every_apps_processes(self):
        call_command("orchestrator", "deploy", stdout=(output := StringIO()))
        assert {each.id for each in client.processes()} == {"review", "loan", "clash"}
        assert "Process loan is deployed as version 1." in output.getvalue()
        with self.assertRaisesMessage(CommandError, 'no instance "nobody"'):
            call_command("orchestrator", "cancel", "nobody")

    def test_djangos_own_commands_pass_over_our_models(self):
        call_command("dumpdata", "orchestrator", "--all", stdout=(output := StringIO()))
        assert output.getvalue() == "[]"


class WithoutDatabase(SimpleTestCase):
    def test_a_client_is_refused_like_the_orm(self):
        with self.assertRaisesRegex(Exception, "not allowed"):  # noqa: PT027
            named_client.send("ping")


class Admin(TestCase):
    INSTANCES, WAITERS, INCIDENTS = (f"/admin/orchestrator/{each}/" for each in ("instance", "waiter", "incident"))

    def setUp(self):
        self.sandbox = self.enterContext(Sandbox())
        self.review = client.start("review", {"tag": "<b>"}, instance_id="a/b_<i>", business_key="<script>")
        with self.assertLogs("orchestrator"):
            client.start("loan", {"title": "Emma"}, instance_id="stuck")
        self.incident = next(client.incidents()).id

    def sign_in(self, *permissions):
        user = User.objects.create(username=f"user{User.objects.count()}", is_staff=True)
        user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
        self.client.force_login(user)

    def act(self, url, action, *ids):
        return self.client.post(url, {"action": action, "_selected_action": ids}, follow=True)

    def test_the_audit_trail_names_the_user(self):
        self.sign_in("change_instance")
        self.act(self.INSTANCES, "cancel", "stuck")
        client.acting_as("ann", reason="by hand").start("review", instance_id="new")
        entries = [(each.actor, each.action, each.instance_id, each.reason) for each in client.audit()]
        assert entries == [("user0", "cancel", "stuck", None), ("ann", "start", "new", "by hand")]

    def test_each_list_needs_its_permission(self):
        pages = (self.INSTANCES, f"{self.INSTANCES}stuck/change/", self.WAITERS, self.INCIDENTS)
        assert {self.client.get(each).status_code for each in pages} == {302}
        self.sign_in("view_waiter")
        assert [self.client.get(each).status_code for each in pages] == [403, 403, 200, 403]
        self.assertContains(self.client.get("/admin/"), self.WAITERS)

    def test_lists_filter_and_link_and_show_text_as_text(self):
        self.sign_in("view_instance", "view_waiter", "view_incident")
        listed = self.client.get(self.INSTANCES, {"process_id": "review"})
        self.assertContains(listed, "&lt;script&gt;")
        self.assertNotContains(listed, "stuck")
        self.assertNotContains(listed, "Cancel selected")
        [(_, [(_, link), *_])] = listed.context["rows"]
        self.assertContains(self.client.get(link), "&quot;tag&quot;: &quot;&lt;b&gt;&quot;")
        self.assertContains(self.client.get(self.WAITERS, {"instance_id": self.review}), "<td>user_task</td>")
        self.assertContains(self.client.get(self.INCIDENTS), "Loan matching query does not exist")
        self.assertContains(self.client.get(self.INSTANCES, {"state": "odd"}), "must be one of")
        assert self.client.get(f"{self.INSTANCES}nobody/change/").status_code == 404

    def test_a_long_list_has_pages(self):
        self.sign_in("view_instance")
        with self.sandbox.outage(), transaction.atomic():
            for _ in range(99):
                client.start("review")
            first = self.client.get(self.INSTANCES).context
            second = self.client.get(f"{self.INSTANCES}?{first['older']}").context
            transaction.set_rollback(True)
        assert (len(first["rows"]), [row[0] for row in second["rows"]]) == (100, [self.review])

    def test_actions_need_the_permission_to_change(self):
        self.sign_in("view_instance", "view_incident")
        assert self.act(self.INSTANCES, "cancel", self.review).status_code == 403
        assert self.act(self.INCIDENTS, "retry", self.incident).status_code == 403
        assert (client.instance(self.review).state, len(list(client.incidents()))) == ("active", 1)

    def test_erasing_needs_its_own_permission(self):
        address = f"{self.INSTANCES}stuck/change/"
        self.sign_in("change_instance")
        assert self.client.post(address).status_code == 403
        self.sign_in("view_instance", "delete_instance")
        self.assertContains(self.client.get(address), "Erase it")
        self.assertContains(self.client.post(address, follow=True), "Erased 1 instance.")
        assert "stuck" not in [each.id for each in client.instances()]

    def test_cancel_and_retry_go_on_after_a_refusal_and_are_logged(self):
        self.sign_in("change_instance", "change_incident")
        page = self.act(self.INSTANCES, "cancel", "nobody", self.review, self.review)
        for words in ("There is no instance", "Cancelled 1 instance.", "is cancelled already"):
            self.assertContains(page, words)
        Loan.objects.create(title="Emma")
        self.assertContains(self.act(self.INCIDENTS, "retry", self.incident), "Retried 1 incident.")
        assert (client.instance(self.review).state, state_of("Emma")) == ("cancelled", "lent")
        assert set(LogEntry.objects.values_list("object_id", flat=True)) == {self.review, self.incident}
