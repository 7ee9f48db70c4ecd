"""From a valid job to what each dataset's processor needs, before any event is read."""
