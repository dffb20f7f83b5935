import json
import re
from io import StringIO

from django.apps import apps
from django.contrib.auth.models import Permission, User
from django.core.cache import cache, caches
from django.core.management import call_command
from django.core.serializers.json import DjangoJSONEncoder
from django.test import Client, TransactionTestCase

from loanlocks import locks
from reviewlocks import queues
from reviewlocks.models import ReviewEvent

from .models import Essay

NOT_REMADE_BY_FLUSH = ["--natural-foreign", "--exclude=contenttypes", "--exclude=auth.permission"]


def command(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output, stderr=output)
    return output.getvalue()


def rows():
    ours = (m for m in apps.get_models() if m._meta.app_label in ("loanlocks", "reviewlocks"))
    found = [row for model in ours for row in model._default_manager.order_by("pk").values()]
    return json.loads(json.dumps(found, cls=DjangoJSONEncoder))  # times to the millisecond


class Scenario(TransactionTestCase):
    def setUp(self):
        caches["reviewlocks"].clear()
        self.queue, self.alice = queues.get("essays"), User.objects.create_superuser("alice")
        self.boss = Client()
        self.boss.force_login(User.objects.create_superuser("boss"))
        self.client.force_login(self.alice)
        self.decided, self.held = (Essay.objects.create(title=title) for title in ("One", "Two"))
        token = self.queue.claim(self.decided.pk, self.alice).token
        self.decision = self.queue.submit(self.decided.pk, self.alice, token, "approve")
        self.token = self.queue.claim(self.held.pk, self.alice).token
        draft = {"page": "p", "token": self.token, "draft": "comment=Half", "sequence": 1}
        self.client.post(f"/review/essays/report/{self.held.pk}/heartbeat/", draft)
        locks.acquire("LN-1", trade_code="REPAY").release()
        locks.acquire("LN-2", trade_code="PAY", serial_no="pay-2")

    def test_a_dump_loads_into_a_flushed_database_with_nothing_missing(self):
        before = rows()
        assert len(before) >= 7
        for options in ([], ["--all"]):
            command("dumpdata", *NOT_REMADE_BY_FLUSH, "--output=dump.json", *options)
            command("flush", "--no-input")
            assert rows() == []
            command("loaddata", "dump.json")
            assert rows() == before
        assert locks.holder("LN-2").serial_no == "pay-2"
        assert self.queue.undo(self.decision.pk, self.alice).report == self.decided

    def test_the_deployment_checks_have_nothing_to_say_about_either_app(self):
        said = command("check", "--deploy", "--database=default")
        assert "security.W" in said and "locks." not in said, said

    def test_removing_stale_content_types_keeps_the_permissions(self):
        before = Permission.objects.count()
        command("remove_stale_contenttypes", "--no-input", "--include-stale-apps")
        assert Permission.objects.count() == before

    def test_deleting_a_user_frees_their_claim_and_keeps_their_events(self):
        address = f"/admin/auth/user/{self.alice.pk}/delete/"
        assert self.boss.post(address, {"post": "yes"}).status_code == 302
        assert self.queue.holder(self.held.pk) is None
        assert set(ReviewEvent.objects.values_list("user", "user_name")) == {(None, "alice")}
        self.assertContains(self.boss.get("/review/board/"), "alice")

    def test_clearing_the_default_cache_keeps_the_claims(self):
        cache.set("page", "text")
        cache.clear()
        assert self.queue.holder(self.held.pk).token == self.token

    def test_the_mixin_locks_and_merges_under_unfold(self):
        essays = "/admin/everyday/essay/"
        self.assertContains(self.boss.get(essays), "alice")
        page = self.boss.get(f"{essays}{self.held.pk}/change/")
        self.assertContains(page, "unfold/css")
        self.assertContains(page, "alice holds this report")
        self.assertNotContains(page, 'name="_save"')
        request = {"action": "delete_selected", "_selected_action": self.held.pk, "index": 0}
        self.assertContains(self.boss.post(essays, request, follow=True), "is locked by alice")

        address = f"{essays}{self.decided.pk}/change/"
        hidden = r'type="hidden" name="([^"]+)" value="([^"]*)"'
        form = dict(re.findall(hidden, self.boss.get(address).text)) | {"title": "Mine"}
        Essay.objects.update(title="Theirs")
        page = self.boss.post(address, form)
        choice = re.search(r'name="(\w+)" value="mine"', page.text)[1]
        assert self.boss.post(address, form | {choice: "mine"}).status_code == 302
        assert Essay.objects.get(pk=self.decided.pk).title == "Mine"

    def test_both_apps_admin_pages_work_under_unfold(self):
        events, claims = "/admin/reviewlocks/reviewevent/", "/admin/reviewlocks/reviewlock/"
        for address, text in [
            (events, "Export XLSX"),
            (f"{events}{self.decision.pk}/change/", "approve"),
            (claims, "Force-release the selected locks"),
            ("/admin/loanlocks/loaninvoicelock/", "LN-2"),
            ("/admin/loanlocks/loanlockhistory/", "LN-1"),
        ]:
            self.assertContains(self.boss.get(address), text)
        page = self.boss.post(claims, {"claim": self.token, "reason": "Idle"}, follow=True)
        self.assertContains(page, "Released 1 lock.")
