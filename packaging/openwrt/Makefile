# The recipe for OpenWrt's SDK, which makes an .apk for OpenWrt 25.12 and later. packaging/openwrt.sh puts the files beside it.
include $(TOPDIR)/rules.mk

PKG_NAME:=dsm
PKG_VERSION:=@VERSION@
PKG_RELEASE:=1
PKG_LICENSE:=MIT Apache-2.0 LGPL-2.1-or-later

include $(INCLUDE_DIR)/package.mk

# The binary is built and stripped already.
define Build/Compile
endef
RSTRIP:=:

define Package/dsm
  SECTION:=utils
  CATEGORY:=Utilities
  TITLE:=Stream processing for home gateways and buildings
  USERID:=dsm:dsm:dialout
endef

define Package/dsm/conffiles
/etc/config/dsm
endef

define Package/dsm/install
	$(CP) ./files/* $(1)/
endef

$(eval $(call BuildPackage,dsm))
