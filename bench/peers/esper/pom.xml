<!-- Esper's compiler and runtime. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dsm</groupId>
  <artifactId>esper-peer</artifactId>
  <version>1</version>
  <properties>
    <peer.version>9.0.0</peer.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>com.espertech</groupId>
      <artifactId>esper-runtime</artifactId>
      <version>${peer.version}</version>
    </dependency>
    <dependency>
      <groupId>com.espertech</groupId>
      <artifactId>esper-compiler</artifactId>
      <version>${peer.version}</version>
    </dependency>
  </dependencies>
</project>
