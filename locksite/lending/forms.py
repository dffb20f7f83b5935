"""The confirmation page of each trade that staff run."""

from django import forms
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .models import CENT


class RepaymentForm(forms.Form):
    amount = forms.DecimalField(label=_("Amount"), min_value=CENT, max_digits=14, decimal_places=2)
    reference = forms.RegexField(
        r"^[^\x00-\x1f\x7f-\x9f]*\Z",
        label=_("Payment reference"),
        help_text=_("A reference is booked only once on a loan."),
        max_length=64,
        strip=True,
    )


class TransferForm(forms.Form):
    buyer = forms.CharField(label=_("Buyer"), max_length=100)


class InterestForm(forms.Form):
    day = forms.DateField(label=_("Day"), initial=timezone.localdate)

    def clean_day(self) -> object:
        if self.cleaned_data["day"] > timezone.localdate():
            raise forms.ValidationError(_("Interest cannot be accrued ahead."))
        return self.cleaned_data["day"]
