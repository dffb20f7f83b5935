from django.contrib.auth.models import Group, User
from django.test import TestCase


class Scenario(TestCase):
    def test_the_pages_work_and_can_be_overridden(self):
        Group.objects.create(name="nurses")
        self.client.force_login(User.objects.create_superuser("alice"))
        for address in ("/review/", "/review/groups/", "/review/board/"):
            self.assertContains(self.client.get(address), "Groups")
        page = self.client.post("/review/groups/next/", follow=True)
        self.assertContains(page, "Our own view of nurses")
        form = {"token": page.context["lock"].token, "fingerprint": page.context["fingerprint"]}
        page = self.client.post(
            page.redirect_chain[0][0], form | {"decision": "approve"}, follow=True
        )
        self.assertContains(page, "All done")
