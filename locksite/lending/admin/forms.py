"""The forms for a new loan, and on the confirmation page of each trade that staff run."""

from typing import Any

from django import forms
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..models import CENT, Loan

TERMS = ["borrower", "principal", "annual_rate", "due_on"]


class LoanForm(forms.ModelForm):
    """A loan cannot be deleted, so one that looks like a repeat has to be confirmed."""

    second_loan = forms.BooleanField(
        label=_("Add it even if this borrower has a loan on the same terms"), required=False
    )

    class Meta:
        model = Loan
        fields = TERMS

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if not self.errors and not data["second_loan"]:
            terms = {name: data[name] for name in TERMS if name != "borrower"}
            if twin := Loan.objects.filter(borrower__iexact=data["borrower"], **terms).first():
                text = _("Loan %(loan)s has the same terms. Tick the box to add a second one.")
                raise forms.ValidationError(text % {"loan": twin})
        return data


class RepaymentForm(forms.Form):
    amount = forms.DecimalField(label=_("Amount"), min_value=CENT, max_digits=14, decimal_places=2)
    reference = forms.RegexField(
        r"^[^\x00-\x1f\x7f-\x9f]*\Z",
        label=_("Payment reference"),
        help_text=_("A reference is booked only once on a loan."),
        max_length=64,
        strip=True,
    )
    again = forms.BooleanField(
        label=_("Book it again if it was reversed"), label_suffix="", required=False
    )


class TransferForm(forms.Form):
    buyer = forms.CharField(label=_("Buyer"), max_length=100)


class InterestForm(forms.Form):
    day = forms.DateField(
        label=_("Day"),
        help_text=_("Each loan accrues once for a day, on its present balance."),
        initial=timezone.localdate,
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
    )

    def clean_day(self) -> object:
        if self.cleaned_data["day"] > timezone.localdate():
            raise forms.ValidationError(_("Interest cannot be accrued ahead."))
        return self.cleaned_data["day"]
