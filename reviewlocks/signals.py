from django.dispatch import Signal

# Sent with `event`, a ReviewEvent, after its commit. A receiver's exception is logged.
event_recorded = Signal()
