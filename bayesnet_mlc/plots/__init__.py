"""Figures. Each function takes ``ax=``, returns the Axes, and changes no global setting."""
